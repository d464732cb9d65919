spec: {hostAliases: [{ip: 203.0.113.11, hostnames: [a]}]}
