package e2e

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kedge/lab"
	"kedge/plan"
)

// distant gives a way to a host's sshd that takes this long there and back.
func (c *cluster) distant(host int, roundTrip time.Duration) string {
	return c.farAway(c.lab.Host(host).Address()+":22", roundTrip)
}

// farAway gives an address that relays to another, with a delay and no limit on bandwidth.
func (c *cluster) farAway(address string, roundTrip time.Duration) string {
	listener, err := c.lab.Listen(c.Context())
	must(c, err)
	c.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go func() {
				time.Sleep(roundTrip) // TCP's handshake
				far, err := c.lab.DialContext(c.Context(), "tcp", address)
				if err != nil {
					_ = near.Close()
					return
				}
				go copyLate(near, far, roundTrip/2)
				copyLate(far, near, roundTrip/2)
			}()
		}
	}()
	return listener.Addr().String()
}

func copyLate(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 4096)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			inFlight <- packet{slices.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for next := range inFlight {
		time.Sleep(time.Until(next.due))
		_, _ = to.Write(next.data)
	}
	_ = to.Close()
}

// BenchmarkAddWorker adds a worker over 100 ms of round-trip time to a cluster of one node, and then to one of 202.
// It reports the time of the steps apart from that of observing before and after them.
func BenchmarkAddWorker(b *testing.B) {
	const roundTrip, further = 100 * time.Millisecond, 200
	c := newCluster(b, 1, 2)
	c.list([]int{11})
	c.apply()
	// Or else the first worker alone would also be given a replica.
	c.kubectl("-n kube-system scale --replicas=1 deployment/coredns")
	c.until(11, "[ $("+adminKubectl+"-n kube-system get pods -l k8s-app=kube-dns -o name | wc -l) = 1 ]")
	c.file.Set("ssh.knownHosts", c.write("known_hosts", "")).Set("ssh.hostKeyPolicy", "accept-new")
	c.file.Set("controlPlane.hosts", []string{c.distant(11, roundTrip)})
	var workers []string
	add := func(size string, host int) (steps []string) {
		workers = append(workers, c.distant(host, roundTrip))
		c.file.Set("workers", []any{map[string]any{"name": "general", "hosts": workers}})
		var result outcome
		whole := timed(func() { result = c.apply() })
		running := result.events[len(result.events)-1].Time.Sub(result.events[0].Time).Seconds()
		b.ReportMetric(running, size+"-steps-s")
		b.ReportMetric(whole-running, size+"-observe-s")
		for _, event := range result.events {
			if event.Type == plan.StepDone {
				steps = append(steps, event.Step)
			}
		}
		return steps
	}
	small := add("small", 21)

	api := c.api()
	status := corev1.NodeStatus{
		NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v" + lab.OldVersion},
		Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("2Gi"), "pods": resource.MustParse("110")},
	}
	// With no kubelet they would come to this anyway, in the middle of the measurement.
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		status.Conditions = append(status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionUnknown})
	}
	for i := range further {
		_, err := api.CoreV1().Nodes().Create(b.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("scaled-", i), Labels: map[string]string{corev1.LabelOSStable: "linux"}},
			Status:     status,
		}, metav1.CreateOptions{})
		must(b, err)
	}
	// The controllers make and bind two pods for each, on the processors that the new worker needs.
	c.eventually("the DaemonSets' pods", func() error {
		pods, err := api.CoreV1().Pods(metav1.NamespaceAll).List(b.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!=,status.phase=Pending"})
		if err == nil && len(pods.Items) < 2*further {
			err = fmt.Errorf("%d are bound", len(pods.Items))
		}
		return err
	})
	c.equal("steps", add("large", 22), small)
	b.ReportMetric(0, "ns/op")
}
