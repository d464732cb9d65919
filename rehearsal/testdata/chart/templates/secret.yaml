apiVersion: v1
kind: Secret
metadata: {name: colour}
data:
  licence: {{ .Values.licence | b64enc }}
  drawn: {{ randAlphaNum 20 | b64enc }}
stringData:
  fixed: the chart's own
