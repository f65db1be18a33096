shop:
  target: test
  outputs:
    test:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('SHOP_PORT') | int }}"
      user: postgres
      password: ""
      dbname: tidewell
      schema: marts
      threads: 2
