apiVersion: v1
kind: Secret
metadata: {name: colour}
data: {licence: {{ .Values.licence | b64enc }} }
