package lab

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestClusterFileHasAnEndpointOnlyWithSeveralControlPlanes(t *testing.T) {
	var l Lab
	if endpoint, ok := l.ClusterFile(OldVersion, []int{11}, nil)["endpoint"]; ok {
		t.Errorf("one control plane got the endpoint %v", endpoint)
	}
	if endpoint := l.ClusterFile(OldVersion, []int{11, 12, 13}, nil)["endpoint"]; endpoint != Endpoint {
		t.Errorf("three control planes got the endpoint %v", endpoint)
	}
}

func TestSetKeepsNeighbours(t *testing.T) {
	file := new(Lab).ClusterFile(OldVersion, []int{11}, nil).Set("controlPlane.upgrade", "kubeadm")
	want := map[string]any{"hosts": []string{"10.77.0.11"}, "upgrade": "kubeadm"}
	if diff := cmp.Diff(want, file["controlPlane"]); diff != "" {
		t.Error(diff)
	}
}
