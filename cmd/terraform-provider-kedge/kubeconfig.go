package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"kedge/cmd/internal/program"
	"kedge/controller"
	"kedge/spec"
)

// kubeconfigResource is kedge_kubeconfig, which Terraform opens anew in each phase and never stores.
type kubeconfigResource struct{ *kedgeProvider }

type kubeconfig struct {
	Access types.String `tfsdk:"access"`
	Tunnel types.Bool   `tfsdk:"tunnel"`
	User   types.String `tfsdk:"user"`
	TTL    types.String `tfsdk:"ttl"`

	Host       types.String `tfsdk:"host"`
	ServerName types.String `tfsdk:"tls_server_name"`
	CA         types.String `tfsdk:"cluster_ca_certificate"`
	Cert       types.String `tfsdk:"client_certificate"`
	Key        types.String `tfsdk:"client_key"`
	Text       types.String `tfsdk:"kubeconfig"`
}

// tunnelKey has, in the resource's private data, its place among the provider's tunnels.
const tunnelKey = "tunnel"

func (kubeconfigResource) Metadata(_ context.Context, _ ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = "kedge_kubeconfig"
}

func (kubeconfigResource) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "A credential for a cluster's API, in the terms of the kubernetes and helm providers.",
		Attributes: map[string]schema.Attribute{
			"access": schema.StringAttribute{Required: true, Description: "The access of a kedge_cluster. In OpenTofu pass it through a local value, or this is unknown in each plan that changes the cluster."},
			"tunnel": schema.BoolAttribute{Optional: true, Description: "Whether host leads through SSH, which works wherever kedge does, and not to the endpoint. Default: true."},
			"user":   schema.StringAttribute{Optional: true, Description: "One of the spec's users, to issue a certificate to. Default: the administrator."},
			"ttl":    schema.StringAttribute{Optional: true, Description: "How long the user's certificate lasts. Default: 8h."},

			"host":                   schema.StringAttribute{Computed: true, Description: "The URL of the API."},
			"tls_server_name":        schema.StringAttribute{Computed: true, Description: "The name to expect in its certificate, if that is not the URL's."},
			"cluster_ca_certificate": schema.StringAttribute{Computed: true, Description: "The cluster's CA, in PEM form."},
			"client_certificate":     schema.StringAttribute{Computed: true, Description: "The client's certificate, in PEM form."},
			"client_key":             schema.StringAttribute{Computed: true, Sensitive: true, Description: "Its key."},
			"kubeconfig":             schema.StringAttribute{Computed: true, Sensitive: true, Description: "All of that, as a kubeconfig."},
		},
	}
}

func (kubeconfigResource) ValidateConfig(ctx context.Context, req ephemeral.ValidateConfigRequest, resp *ephemeral.ValidateConfigResponse) {
	var config kubeconfig
	resp.Diagnostics = req.Config.Get(ctx, &config)
	refuse := func(attribute, cause string) {
		resp.Diagnostics.AddAttributeError(path.Root(attribute), "Invalid "+attribute, cause)
	}
	switch life, err := durationOf(config.TTL); {
	case dataOf(config.User) == "": // an unset variable must not yield the administrator's
		refuse("user", "The name is empty. Name one of the spec's users, or leave user out for the administrator.")
	case err != nil:
		refuse("ttl", err.Error())
	case life > controller.LongestTTL:
		refuse("ttl", "A certificate cannot be revoked, and so lasts 8760h at most.")
	case life > 0 && config.User.IsNull():
		refuse("ttl", "The administrator's certificate is kubeadm's, and has its own life. Set user.")
	}
}

func (r kubeconfigResource) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	var config kubeconfig
	if resp.Diagnostics = req.Config.Get(ctx, &config); resp.Diagnostics.HasError() {
		return
	}
	id := strconv.Quote(rand.Text()) // private data is JSON
	credential, err := r.credential(ctx, config, id)
	var text []byte
	if err == nil {
		text, err = credential.Bytes()
	}
	if err != nil {
		r.closeTunnel(id)
		for _, problem := range program.Problems(err) {
			resp.Diagnostics.AddError("No kubeconfig: "+problem.Error(), problem.Remedy)
		}
		return
	}
	config.Host, config.ServerName, config.CA = types.StringValue(credential.Server), types.StringValue(credential.ServerName), types.StringValue(string(credential.CA))
	config.Cert, config.Key, config.Text = types.StringValue(string(credential.Client.Cert)), types.StringValue(string(credential.Client.Key)), types.StringValue(string(text))
	resp.Diagnostics.Append(resp.Result.Set(ctx, config)...)
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, tunnelKey, []byte(id))...)
}

func (r kubeconfigResource) credential(ctx context.Context, config kubeconfig, id string) (credential controller.Credential, err error) {
	want, err := r.secrets.loadAccess(config.Access.ValueString())
	if err != nil {
		return credential, err
	}
	direct := config.Tunnel.Equal(types.BoolValue(false))
	if !direct {
		credential, err = r.openTunnel(ctx, want, id)
	} else if config.User.IsNull() {
		credential, err = controller.Kubeconfig(ctx, want, controller.Options{})
	}
	if err != nil || config.User.IsNull() {
		return credential, err
	}
	life, _ := durationOf(config.TTL) // ValidateConfig has checked it
	user, err := controller.UserKubeconfig(ctx, want, controller.Options{}, config.User.ValueString(), cmp.Or(life, controller.DefaultTTL))
	if !direct {
		user.Server, user.ServerName = credential.Server, credential.ServerName
	}
	return user, err
}

// openTunnel gives the administrator's credential for a tunnel that lasts until closeTunnel.
func (r kubeconfigResource) openTunnel(ctx context.Context, want spec.Cluster, id string) (controller.Credential, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return controller.Credential{}, err
	}
	tunnel, admin, err := controller.OpenTunnel(ctx, want, controller.Options{}, listener.Addr().String())
	if err != nil {
		_ = listener.Close()
		return admin, err
	}
	serving, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r.tunnels.put(id, cancel)
	go func() {
		defer tunnel.Close()
		_ = tunnel.Serve(serving, listener, func(string) {}) // whoever connects reports a failure
	}()
	return admin, nil
}

func (r kubeconfigResource) Close(ctx context.Context, req ephemeral.CloseRequest, resp *ephemeral.CloseResponse) {
	var id []byte
	id, resp.Diagnostics = req.Private.GetKey(ctx, tunnelKey)
	r.closeTunnel(string(id))
}

func (r kubeconfigResource) closeTunnel(id string) {
	if cancel, open := r.tunnels.take(id); open {
		cancel()
	}
}
