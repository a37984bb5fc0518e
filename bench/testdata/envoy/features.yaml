domain: features
descriptors:
  - key: plan
    rate_limit: {unit: minute, requests_per_unit: 40, name: base}
    descriptors:
      - key: user
        rate_limit: {unit: SECOND, requests_per_unit: 6}
      - {key: user, value: a}
  - key: plan
    value: a
    rate_limit: {unlimited: true, replaces: [{name: base}]}
  - key: plan
    value: b
    shadow_mode: yes
    rate_limit: {unit: week, requests_per_unit: 30, name: trial, replaces: [{name: base}, {name: unknown}]}
  - key: path
    value: "/files/*/raw*"
    share_threshold: true
    rate_limit: {unit: day, requests_per_unit: 90}
    descriptors:
      - key: method
        rate_limit: {unit: month, requests_per_unit: 25}
  - key: path
    value: "*"
    rate_limit: {unit: year, requests_per_unit: 20}
  - key: model
    value: large
    quota_mode: true
    rate_limit: {unit: hour, requests_per_unit: 60}
    metadata: {route: {backend: large, weights: [1, 2]}}
  - key: model
    value: small
    quota_mode: true
    rate_limit: {unit: hour, requests_per_unit: 300}
    metadata: {tier: 2}
  - key: version
    value: 007
    unit: hour
    rate_limit: {unit: hour, requests_per_unit: 0x10}
