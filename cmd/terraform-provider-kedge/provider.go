package main

import (
	"context"
	"path/filepath"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/mitchellh/go-homedir"

	"kedge/spec"
)

// kedgeProvider is one provider block, in one phase of a Terraform command.
type kedgeProvider struct {
	secrets secrets
	// refreshed has each cluster that was read in this phase, by its inputs, with its forecast if there is one.
	refreshed shelf[*forecast]
	tunnels   shelf[context.CancelFunc]
}

func (*kedgeProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "kedge"
}

func (*kedgeProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		Description: "Creates, upgrades and adopts kubeadm clusters over SSH.",
		Attributes: map[string]schema.Attribute{
			"secrets": schema.MapAttribute{
				ElementType: types.StringType, Optional: true, Sensitive: true,
				Description: "What { secret = NAME } stands for in a spec. Values may be ephemeral, and the provider never stores them.",
			},
		},
	}
}

func (p *kedgeProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	resp.Diagnostics = req.Config.GetAttribute(ctx, path.Root("secrets"), &p.secrets.Map)
}

func (p *kedgeProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return clusterResource{p} }}
}

func (p *kedgeProvider) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{func() ephemeral.EphemeralResource { return kubeconfigResource{p} }}
}

func (*kedgeProvider) Functions(context.Context) []func() function.Function {
	return []func() function.Function{func() function.Function { return joinScriptFunction{} }}
}

func (*kedgeProvider) DataSources(context.Context) []func() datasource.DataSource { return nil }

// secrets is a map of names to secrets, of which all or some may be unknown.
type secrets struct{ types.Map }

func (s secrets) get(name string) (text string, known bool) {
	value, _ := s.Elements()[name].(types.String)
	return value.ValueString(), !s.IsUnknown() && !value.IsUnknown()
}

// load is spec.Given.Load, with paths that start at dir, which itself starts where Terraform runs.
func (s secrets) load(data any, dir string) (want spec.Cluster, unknown []string, err error) {
	if dir, err = absolute(dir); err != nil {
		return want, nil, err
	}
	return spec.Given{Value: data, Dir: dir, Secret: s.get}.Load()
}

func absolute(dir string) (string, error) {
	dir, err := homedir.Expand(dir)
	if err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}
