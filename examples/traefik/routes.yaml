# The dynamic configuration that traefik.yaml loads.

http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [ropeline]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000

  middlewares:
    # ForwardAuth has no headers of its own, so the token joins the request for that one step.
    ropeline:
      chain:
        middlewares: [ropeline-add-token, ropeline-ask, ropeline-remove-token]

    ropeline-add-token:
      headers:
        customRequestHeaders:
          Ropeline-Token: '{{ env "ROPELINE_API_TOKEN" }}'

    ropeline-ask:
      forwardAuth:
        address: http://127.0.0.1:8081/v1/auth
        # Ropeline believes the X-Forwarded headers, so Traefik must write them itself.
        trustForwardHeader: false

    ropeline-remove-token:
      headers:
        customRequestHeaders:
          Ropeline-Token: ""
