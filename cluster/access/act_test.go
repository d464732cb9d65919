package access

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"kedge/plan"
	"kedge/remote/kube"
)

type cluster struct {
	plan.Cluster
	api     *kube.Client
	rescues int
}

func (c *cluster) API(context.Context) (*kube.Client, error)    { return c.api, nil }
func (c *cluster) Rescue(context.Context) (*kube.Client, error) { c.rescues++; return c.api, nil }

func TestBind(t *testing.T) {
	binding := func(name, role string, subjects ...rbacv1.Subject) *rbacv1.ClusterRoleBinding {
		ref := clusterAdmin()
		ref.Name = role
		return &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name}, RoleRef: ref, Subjects: subjects}
	}
	ann := rbacv1.Subject{Kind: rbacv1.UserKind, Name: "ann"}
	sound, shared := binding(adminGroup, "cluster-admin", admins()), binding(adminGroup, "cluster-admin", ann, admins())
	for name, c := range map[string]struct {
		have, want *rbacv1.ClusterRoleBinding
		rescues    int
	}{
		"sound":                  {shared, shared, 0},
		"missing":                {binding("other", "view"), sound, 1},
		"others stay bound":      {binding(adminGroup, "cluster-admin", ann), shared, 1},
		"a viewer is not raised": {binding(adminGroup, "view", ann, admins()), sound, 1},
	} {
		target := &cluster{api: &kube.Client{Interface: fake.NewSimpleClientset(c.have)}}
		for range 2 {
			if err := (bind{}).Do(t.Context(), plan.Env{Cluster: target}); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		got, _ := target.api.RbacV1().ClusterRoleBindings().Get(t.Context(), adminGroup, metav1.GetOptions{})
		if diff := cmp.Diff(c.want, got); diff != "" || target.rescues != c.rescues {
			t.Errorf("%s: %d credentials minted: %s", name, target.rescues, diff)
		}
	}
}
