# Expects weir serve on port 8080 and the application on port 3000.
http:
  middlewares:
    # Traefik fills these in itself, unless a trusted peer has passed on those of a client.
    unforge:
      headers:
        customRequestHeaders: {X-Forwarded-Uri: "", X-Forwarded-Method: ""}
    weir:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/auth
        trustForwardHeader: true
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [unforge, weir]
      service: app
  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
