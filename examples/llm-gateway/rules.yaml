# A gateway in front of language models. From the root of a checkout:
#
#   python3 examples/llm-gateway/app.py 3000 &
#   weir proxy --rules examples/llm-gateway/rules.yaml --upstream http://127.0.0.1:3000 &
#   curl -iN localhost:8080/v1/messages -H 'X-API-Key: acme' -d '{"stream": true, "max_tokens": 20}'
#
# Count by the header that the upstream authenticates, or a client can make keys up. Anthropic's
# clients send X-API-Key. For OpenAI's, write key: header:Authorization.
rules:
  # A customer may have four calls running, however long each one streams.
  - name: streams
    match: {method: POST, path: /v1/*}
    key: header:X-API-Key
    limits: [4 in-flight]

  # A call is charged an estimate, and then the tokens that its response reports. A call that
  # fails is free. This rule reads OpenAI's format. Its streams report usage only if the request
  # has "stream_options": {"include_usage": true}, and otherwise the estimate stands.
  - name: chat-tokens
    match: {method: POST, path: /v1/chat/completions}
    key: header:X-API-Key
    limits: [100k/min, 5000000/month]
    cost: 4000
    count: {status: 2xx}
    settle: json:usage.total_tokens

  # Anthropic's format has no total, and a stream reports input and output in different events.
  - name: message-tokens
    match: {method: POST, path: /v1/messages}
    key: header:X-API-Key
    limits: [100k/min, 5000000/month]
    cost: 4000
    count: {status: 2xx}
    settle: json:usage.input_tokens+usage.cache_creation_input_tokens+usage.output_tokens
