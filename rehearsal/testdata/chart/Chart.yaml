apiVersion: v2
name: near
version: 1.0.0
