sources:
  - name: shop
    schema: public
    tables: [{name: orders}, {name: customers}]
models:
  - name: revenue
    description: Always current
    columns:
      - name: customer_id
        description: Who paid
        data_tests:
          - unique
          - not_null
          - relationships: {arguments: {to: "source('shop', 'customers')", field: id}}
  - name: directory
    columns:
      - name: label
        data_tests:
          - accepted_values: {arguments: {values: [Europe, America]}}
