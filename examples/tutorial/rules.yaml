rules:
  - name: login
    match: {method: POST, path: /login}
    limits: [3/min]

  - name: api
    match: {path: /api/*}
    limits: [30/min]
    costs:
      - {match: {path: /api/search}, cost: 5}
