# Guards a login form against guessing. From the root of a checkout:
#
#   python3 examples/login-guard/app.py 3000 &
#   weir proxy --rules examples/login-guard/rules.yaml --upstream http://127.0.0.1:3000 &
#   curl -i localhost:8080/login -d username=ann -d password=guess
rules:
  # Five wrong passwords ban a user name, from whichever addresses they came. Right ones are free.
  - name: login
    match: {method: POST, path: /login}
    key: form:username
    limits: [5/15min]
    count: {status: [401, 403]}
    ban: {for: 15min, up_to: 24h}

  # One address cannot try a few passwords on each of many names.
  - name: spraying
    match: {method: POST, path: /login}
    limits: [20/h]
    count: {status: [401, 403]}
    ban: {for: 1h}

  # An address that keeps running into the limits above is shut out of the whole site.
  - name: pests
    limits: [100/min]
    count: {status: 429}
    ban: {for: 1h}
