# Run from this folder: traefik --configFile=traefik.yaml
global:
  checkNewVersion: false
  sendAnonymousUsage: false
entryPoints:
  web:
    address: 127.0.0.1:8000
    # forwardedHeaders: {trustedIPs: [10.0.0.0/8]}   # if another proxy stands in front
providers:
  file:
    filename: routes.yaml
