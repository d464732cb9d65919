spec: {containers: [{name: etcd, env: [{name: S3_TOKEN, value: hunter2}]}]}
