# Limits for each address. Envoy on port 8080 asks Ropeline on 8083, then forwards to 3000. See docs/reference/envoy.md.
#   ropeline serve --policy per-address.policy.yaml --grpc 127.0.0.1:8083 --api-token change-me
#   envoy --config-path per-address.yaml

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
                        # Servers disagree on what a `..` segment means, so refuse it in every spelling, as the gateway does.
                        - match:
                            safe_regex: { regex: '(?i)\C*([/\\]|%2f|%5c)(\.|%2e){2}(([/\\;]|%2f|%5c|%3b)\C*)?' }
                          direct_response:
                            status: 400
                            body: { inline_string: '{"error":"ambiguous_request","message":"The path holds a `..` segment."}' }
                          response_headers_to_add:
                            - { header: { key: content-type, value: application/json }, append_action: OVERWRITE_IF_EXISTS_OR_ADD }
                          typed_per_filter_config:
                            envoy.filters.http.ratelimit:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              disabled: true
                        - match: { prefix: / }
                          route: { cluster: app }
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            # One descriptor, under the names that the gateway uses, so that one policy serves both.
                            - actions:
                                - extension:
                                    name: ip
                                    typed_config:
                                      "@type": type.googleapis.com/envoy.extensions.matching.common_inputs.network.v3.SourceIPInput
                                - request_headers: { descriptor_key: method, header_name: ":method" }
                                - request_headers: { descriptor_key: host, header_name: ":authority", skip_if_absent: true }
                                - request_headers: { descriptor_key: path, header_name: ":path", skip_if_absent: true }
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
                      domain: web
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
