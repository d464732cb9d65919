// Package e2e tests the built kedge binary on the lab's real hosts.
//
// With no KEDGE_SUITE only the tests that CI runs are run. The others belong
// to the suites e2e, crash and matrix, each of which has a make target.
package e2e
