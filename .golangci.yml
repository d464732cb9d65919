version: "2"

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, noctx, revive, unconvert]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    depguard:
      # Each layer may import only the layers that it lists, as docs/architecture.md explains.
      rules:
        spec-and-pki:
          list-mode: lax
          files: ["${base-path}/spec/**", "${base-path}/pki/**", "${base-path}/privatefile/**", "!$test"]
          allow: [kedge/spec$]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        remote:
          list-mode: lax
          files: ["${base-path}/remote/**", "!$test"]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        plan:
          list-mode: lax
          files: ["${base-path}/plan/**", "!$test"]
          allow: [kedge/remote]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        agent:
          list-mode: lax
          files: ["${base-path}/agent/**", "!$test"]
          allow: [kedge/agent, kedge/plan, kedge/remote$, kedge/pki, kedge/spec]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        cluster:
          list-mode: lax
          files: ["${base-path}/cluster/**", "!$test"]
          allow: [kedge/cluster, kedge/agent, kedge/plan, kedge/remote, kedge/pki, kedge/privatefile, kedge/spec]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        playbooks:
          list-mode: lax
          files: ["${base-path}/playbooks/**", "!$test"]
          allow: [kedge/cluster, kedge/agent, kedge/plan, kedge/remote, kedge/pki, kedge/spec]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        controller:
          list-mode: lax
          files: ["${base-path}/controller/**", "!$test"]
          allow: [kedge/playbooks, kedge/cluster, kedge/agent, kedge/plan, kedge/remote, kedge/pki, kedge/spec]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        rehearsal:
          list-mode: lax
          files: ["${base-path}/rehearsal/**", "${base-path}/vagrant/**", "${base-path}/lima/**", "!$test"]
          allow: [kedge/rehearsal, kedge/controller, kedge/playbooks, kedge/cluster, kedge/agent, kedge/plan, kedge/remote, kedge/pki, kedge/spec]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        kedge:
          list-mode: lax
          files: ["${base-path}/cmd/kedge/**", "${base-path}/cmd/internal/**", "!$test"]
          allow: [kedge/cmd/kedge/, kedge/cmd/internal/, kedge/rehearsal, kedge/vagrant, kedge/lima, kedge/controller, kedge/plan, kedge/privatefile, kedge/remote, kedge/spec]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        provider:
          list-mode: lax
          files: ["${base-path}/cmd/terraform-provider-kedge/**", "!$test"]
          allow: [kedge/cmd/kedge/display, kedge/cmd/internal/, kedge/controller, kedge/plan, kedge/privatefile, kedge/spec]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        lab:
          list-mode: lax
          files: ["${base-path}/lab/**", "${base-path}/cmd/kedge-lab/**", "!$test"]
          allow: [kedge/lab]
          deny: [{pkg: kedge/, desc: not a layer below this one}]
        pure:
          list-mode: lax
          files: ["${base-path}/playbooks/**", "${base-path}/agent/*/plan.go", "${base-path}/cluster/*/plan.go", "!$test"]
          allow: [net/netip]
          deny:
            - {pkg: context, desc: planning does no I/O}
            - {pkg: os, desc: planning does no I/O}
            - {pkg: net, desc: planning does no I/O}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
