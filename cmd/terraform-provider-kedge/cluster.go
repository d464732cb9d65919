package main

import (
	"context"
	"net/netip"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"kedge/cmd/internal/program"
	"kedge/controller"
	"kedge/spec"
)

// clusterResource is kedge_cluster. No attribute forces a replacement.
type clusterResource struct{ *kedgeProvider }

// cluster is its configuration, its plan or its state.
type cluster struct {
	Spec           types.Dynamic `tfsdk:"spec"`
	BaseDir        types.String  `tfsdk:"base_dir"`
	Allow          types.List    `tfsdk:"allow"`
	ResetOnDestroy types.Bool    `tfsdk:"reset_on_destroy"`
	LogFile        types.String  `tfsdk:"log_file"`
	Timeouts       types.Object  `tfsdk:"timeouts"`
	outputs
}

type outputs struct {
	ID            types.String `tfsdk:"id"`
	Endpoint      types.String `tfsdk:"endpoint"`
	CACertificate types.String `tfsdk:"ca_certificate"`
	Version       types.String `tfsdk:"version"`
	Nodes         types.Map    `tfsdk:"nodes"`
	Access        types.String `tfsdk:"access"`
	Drift         types.List   `tfsdk:"drift"`
	Disruptions   types.List   `tfsdk:"disruptions"`
	AppliedAt     types.String `tfsdk:"applied_at"`
}

var nodeType = types.ObjectType{AttrTypes: map[string]attr.Type{
	"group": types.StringType, "ssh": types.StringType, "version": types.StringType, "addresses": types.ListType{ElemType: types.StringType},
}}

func (clusterResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "kedge_cluster"
}

func (clusterResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	text := func(description string) schema.Attribute {
		return schema.StringAttribute{Computed: true, Description: description}
	}
	lines := func(description string) schema.Attribute {
		return schema.ListAttribute{ElementType: types.StringType, Computed: true, Description: description}
	}
	resp.Schema = schema.Schema{
		Version:     1,
		Description: "A kubeadm cluster, which is created, or adopted if its hosts have one, and then changed in place.",
		Attributes: map[string]schema.Attribute{
			"spec":             schema.DynamicAttribute{Required: true, Description: "What the cluster should be, in the shape of a cluster file."},
			"base_dir":         schema.StringAttribute{Optional: true, Description: "The folder at which the spec's relative paths start. Default: where Terraform runs."},
			"allow":            schema.ListAttribute{ElementType: types.StringType, Optional: true, Description: "The refusals to overrule, such as remove=w3."},
			"reset_on_destroy": schema.BoolAttribute{Optional: true, Description: "Whether a destroy takes the cluster off its hosts. Default: it is only forgotten."},
			"log_file":         schema.StringAttribute{Optional: true, Computed: true, Description: "The file to which progress is appended. Default: .terraform/kedge/NAME.log."},

			"id":             text("The cluster's name."),
			"endpoint":       text("The URL of the API."),
			"ca_certificate": text("The cluster's CA, in PEM form."),
			"version":        text("The Kubernetes version that the control planes and all the spec's nodes have reached."),
			"nodes":          schema.MapAttribute{ElementType: nodeType, Computed: true, Description: "The spec's nodes, by name."},
			"access":         text("How to reach the control planes, for kedge_kubeconfig. It holds no secret."),
			"drift":          lines("How the last refresh found the cluster to differ from the spec that was last applied."),
			"disruptions":    lines("The restarts, drains and removals that the apply may run. It runs no other."),
			"applied_at":     text("When kedge last ran for this resource."),
		},
		Blocks: map[string]schema.Block{"timeouts": timeoutsBlock()},
	}
}

// ValidateConfig reads no file and no secret, so that `terraform validate` needs neither.
func (clusterResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var config cluster
	if resp.Diagnostics = req.Config.Get(ctx, &config); resp.Diagnostics.HasError() {
		return
	}
	report(&resp.Diagnostics, spec.Given{Value: dataOf(config.Spec)}.Check())
	for name, value := range config.Timeouts.Attributes() {
		if _, err := durationOf(value); err != nil {
			resp.Diagnostics.AddAttributeError(path.Root("timeouts").AtName(name), "Invalid timeout", err.Error())
		}
	}
}

func (c cluster) options() controller.Options {
	return controller.Options{Allow: textsOf(c.Allow), Who: program.Who() + " (Terraform)"}
}

// observed has the outputs that come from the running cluster.
func observed(summary controller.Summary) (o outputs) {
	o.Endpoint, o.CACertificate, o.Version = types.StringValue(summary.Endpoint), types.StringValue(summary.CA), types.StringValue(summary.Version.String())
	nodes := map[string]attr.Value{}
	for name, node := range summary.Nodes {
		nodes[name] = types.ObjectValueMust(nodeType.AttrTypes, map[string]attr.Value{
			"group": types.StringValue(node.Group), "ssh": types.StringValue(node.SSH), "version": types.StringValue(node.Version.String()), "addresses": addressesOf(node.Addresses),
		})
	}
	o.Nodes = types.MapValueMust(nodeType, nodes)
	return o
}

func addressesOf(addresses []netip.Addr) types.List {
	var texts []string
	for _, address := range addresses {
		texts = append(texts, address.String())
	}
	return listOf(texts)
}
