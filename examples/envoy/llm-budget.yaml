# A token budget for each team. Envoy on port 8080 asks Ropeline on 8083, then forwards to 3000. See docs/reference/envoy.md.
#   ropeline serve --policy llm-budget.policy.yaml --grpc 127.0.0.1:8083 --api-token change-me
#   envoy --config-path llm-budget.yaml

static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 8080 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: web
                # Without this, Envoy takes the client's address from the client's own X-Forwarded-For.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: app, timeout: 600s }
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            # Before the request: count the call, and ask whether the budget is overdrawn.
                            # Whatever authenticates your callers must set x-team, and refuse those that have none.
                            - actions:
                                - generic_key: { descriptor_key: counts, descriptor_value: calls }
                                - request_headers: { descriptor_key: team, header_name: x-team }
                            - hits_addend: { number: 0 }
                              actions:
                                - generic_key: { descriptor_key: counts, descriptor_value: tokens }
                                - request_headers: { descriptor_key: team, header_name: x-team }
                            # After the response: charge what the model's server says it used.
                            - apply_on_stream_done: true
                              hits_addend: { format: "%RESP(x-tokens-used)%" }
                              actions:
                                - generic_key: { descriptor_key: counts, descriptor_value: tokens }
                                - request_headers: { descriptor_key: team, header_name: x-team }
                http_filters:
                  # If the application sends X-RateLimit headers too, the set with less remaining stays.
                  - name: envoy.filters.http.lua
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          function envoy_on_response(response)
                            local headers = response:headers()
                            local apps = tonumber(headers:getAtIndex("x-ratelimit-remaining", 0) or "")
                            local ours = tonumber(headers:getAtIndex("x-ratelimit-remaining", 1) or "")
                            local kept = (apps and ours and apps < ours) and 0 or 1
                            for _, name in ipairs({ "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset" }) do
                              if headers:getNumValues(name) > 1 then headers:replace(name, headers:getAtIndex(name, kept)) end
                            end
                          end
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: llm
                      # Longer than --store-timeout and any leaky queue. After it, Envoy lets the request through.
                      timeout: 2s
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: ropeline }
                          initial_metadata: [{ key: ropeline-token, value: change-me }]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: ropeline
      # Above --max-queued. At the default of 1,024, answers that a leaky bucket holds would make Envoy stop asking.
      circuit_breakers:
        thresholds: [{ max_connections: 10000, max_pending_requests: 10000, max_requests: 10000 }]
      load_assignment:
        cluster_name: ropeline
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8083 } } }
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: { max_concurrent_streams: 1024 } }
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 3000 } } }
