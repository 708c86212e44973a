# Envoy on port 8080 asks Ropeline on 8081, then forwards to your application on 3000. See docs/guides/proxies.md.
#   ROPELINE_API_TOKEN=change-me envoy --config-path ext-authz.yaml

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
                      # The application must see the host that Ropeline judged.
                      request_headers_to_remove: [x-forwarded-host]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: app }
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
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      status_on_error: { code: ServiceUnavailable }
                      # Rules may read any header or cookie.
                      allowed_headers:
                        patterns: [{ safe_regex: { regex: ".*" } }]
                      http_service:
                        # The timeout must outlast the longest wait in a leaky bucket.
                        server_uri: { uri: "http://127.0.0.1:8081", cluster: ropeline, timeout: 30s }
                        path_prefix: /v1/auth
                        authorization_request:
                          headers_to_add:
                            - { key: ropeline-token, value: "%ENVIRONMENT(ROPELINE_API_TOKEN)%" }
                            # Ropeline believes these four, so each replaces whatever the client sent.
                            - { key: x-forwarded-for, value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%" }
                            - { key: x-forwarded-method, value: "%REQ(:METHOD)%" }
                            - { key: x-forwarded-host, value: "%REQ(:AUTHORITY)%" }
                            - { key: x-forwarded-uri, value: "%REQ(:PATH)%" }
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns:
                              - prefix: x-ratelimit-
                              - prefix: ratelimit
                              - exact: access-control-expose-headers
                              - exact: vary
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
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8081 } } }
      # Close idle connections before Ropeline does, so that no question is sent on a closing one.
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options: { idle_timeout: 60s }
          explicit_http_config: { http_protocol_options: {} }
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 3000 } } }
