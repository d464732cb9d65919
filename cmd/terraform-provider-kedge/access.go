package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"kedge/spec"
)

const accessFormat = 1

// access is the part of a spec that leads to the control planes. Unlike the whole, it stays known while workers come and go.
type access struct {
	Format int    `json:"format"`
	Dir    string `json:"dir,omitempty"`
	Spec   any    `json:"spec"`
}

func (c cluster) access(hosts any) types.String {
	part := spec.Object{"controlPlane": spec.Object{"hosts": hosts}}
	for _, key := range []string{"name", "baseDir", "ssh", "users"} {
		if value := at(dataOf(c.Spec), key); value != nil {
			part[key] = value
		}
	}
	if !known(part) || c.BaseDir.IsUnknown() {
		return types.StringUnknown()
	}
	text, _ := json.Marshal(access{accessFormat, c.BaseDir.ValueString(), part}) // it is plain data
	return types.StringValue(string(text))
}

func (s secrets) loadAccess(text string) (spec.Cluster, error) {
	var given access
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&given); err != nil || given.Format == 0 {
		return spec.Cluster{}, errors.New("access is not the attribute of that name of a kedge_cluster")
	} else if given.Format != accessFormat {
		return spec.Cluster{}, fmt.Errorf("access has format %d, which needs a newer provider", given.Format)
	}
	want, unknown, err := s.load(with(given.Spec, spec.Object{"kubernetes": spec.Unknown{}}), given.Dir)
	if unknown = slices.DeleteFunc(unknown, func(field string) bool { return field == "kubernetes" }); err == nil && len(unknown) > 0 {
		err = fmt.Errorf("the cluster cannot be reached while the value of %s is not known; apply what makes it first, with -target", unknown[0])
	}
	return want, err
}
