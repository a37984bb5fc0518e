domain: shop
descriptors:
  # As for envoyproxy/ratelimit: a fixed window for each address.
  - key: remote_address
    rate_limit: {unit: minute, requests_per_unit: 600}

  # Weir's own limit text: several limits, under any algorithm but leaky-bucket.
  - key: api_key
    rate_limit:
      limits: [10/s burst 20, 100000/month]
  - key: api_key
    value: internal-*
    rate_limit: {unlimited: true}
