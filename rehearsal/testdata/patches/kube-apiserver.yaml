spec: {priority: 2000001000}
