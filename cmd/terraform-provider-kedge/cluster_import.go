package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"sigs.k8s.io/yaml"

	"kedge/plan"
	"kedge/spec"
)

// ImportState takes the path of a cluster file, which becomes the spec, or else the cluster's name, and leaves the spec to the next apply.
func (r clusterResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	set := func(attribute string, value any) {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(attribute), value)...)
	}
	name := req.ID
	if strings.ContainsAny(req.ID, `./\`) { // which no name has
		data, err := readClusterFile(req.ID)
		dir := filepath.Dir(req.ID)
		var want spec.Cluster
		if err == nil {
			want, _, err = r.secrets.load(data, dir)
		}
		if report(&resp.Diagnostics, err); err != nil {
			return
		}
		name = want.Name
		set("spec", types.DynamicValue(valueOf(ctx, data)))
		if dir != "." {
			set("base_dir", dir)
		}
	}
	set("id", name)
	set("log_file", defaultLogFile(name))
}

func readClusterFile(path string) (data any, err error) {
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.UnmarshalStrict(text, &data, func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d })
	}
	if err != nil {
		return nil, plan.Problem{Name: "import", Cause: "cannot read the cluster file: " + err.Error(), Remedy: "Import by the cluster's name, or by the path of a cluster file, such as `kedge init --from-cluster` prints."}
	}
	return data, nil
}

// checkImport keeps an import by name, which has seen no host, from ending in a new cluster or in another.
func (c cluster) checkImport(want spec.Cluster, found forecast) []plan.Problem {
	const remedy = "Correct the spec, or take the import back."
	switch name := c.ID.ValueString(); {
	case c.ID.IsNull() || !c.Spec.IsNull():
	case name != want.Name:
		return []plan.Problem{{Name: "import", Where: "name", Cause: fmt.Sprintf("the cluster was imported as %q, and the spec names it %q", name, want.Name), Remedy: remedy}}
	case found.Absent:
		return []plan.Problem{{Name: "import", Where: "controlPlane.hosts", Cause: "these hosts have no cluster to import", Remedy: remedy}}
	}
	return nil
}
