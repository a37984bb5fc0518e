trusted_proxies: [10.0.0.0/8]
exempt: [198.51.100.0/28]
rules:
  - name: login
    match: {method: POST, path: /login}
    limits: [5/min, 20/h]

  # A made-up API key must not buy fresh quota without end.
  - name: api-by-address
    match: {path: /api/*}
    limits: [60/min]

  - name: api
    match: {path: /api/*}
    key: header:X-API-Key
    limits: [10/s burst 20, 100000/month]
    costs:
      - {match: {path: /api/search}, cost: 5}
    overrides:
      - {keys: [acme], limits: [100/s burst 200, 5000000/month]}

  - name: everyone
    key: none
    limits: [5000/s burst 5000]
    shadow: true
