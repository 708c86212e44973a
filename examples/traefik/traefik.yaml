# Traefik on port 8080 asks Ropeline on 8081, then forwards to your application on 3000. See docs/guides/proxies.md.
#   ROPELINE_API_TOKEN=change-me traefik --configFile traefik.yaml

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8080

providers:
  file:
    filename: routes.yaml
