# A hub that sends an object only where a placement says. This file is not for kubectl:
#   flotilla serve --data-dir hub --config opt-in.config.yaml
apiVersion: flotilla.dev/v1alpha1
kind: Federation
metadata: {name: flotilla}
spec:
  defaultPlacement: None
