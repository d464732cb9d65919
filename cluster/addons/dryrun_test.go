package addons

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func testDryRun(t *testing.T, s *server) {
	rejections, unjudged, err := DryRun(t.Context(), s.env(), []Addon{
		loadOne(t, shop(t, "tried", nil)),
		inline(t, "sound", crd("Tried", "size"), resource("Tried", "size"), resource("Foreign", "size"), configMap("tried", "a: b")),
		inline(t, "faulty", crd("Faulty", "size"), resource("Faulty", "weight"),
			"{apiVersion: v1, kind: Service, metadata: {name: web, namespace: absent}, spec: {ports: [{port: 70000}]}}",
			"{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: old}}"),
	})
	must(t, err)
	equal(t, len(rejections), 3)
	mentions(t, rejections, "weight", "absent/web", "65535", "policy/v1beta1")
	equal(t, len(unjudged), 1)
	mentions(t, unjudged, "Foreign")
	equal(t, s.configMaps(t, "tried"), "")
	if _, err := s.client.CoreV1().ConfigMaps("default").Get(t.Context(), "tried", metav1.GetOptions{}); err == nil {
		t.Error("an object was made")
	}
}
