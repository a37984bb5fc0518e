# Expects weir serve on port 8080 and the application on port 3000.
# docs/forward-auth.md explains it.
http:
  middlewares:
    # Traefik fills these in itself, unless a trusted peer has passed on those of a client.
    unforge:
      headers:
        customRequestHeaders:
          X-Forwarded-Host: ""
          X-Forwarded-Method: ""
          X-Forwarded-Uri: ""
          # Weir-Token: TOKEN
    weir:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/auth
        trustForwardHeader: true
        # The application gets the true host back, and never the token.
        authResponseHeaders: [X-Forwarded-Host, Weir-Token]
  routers:
    app:
      rule: PathPrefix(`/`)
      # These two go first, before any middleware that changes the path or authenticates.
      middlewares: [unforge, weir]
      service: app
  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
