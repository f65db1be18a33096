{{ config(materialized='materialized_view', indexes=[{'columns': ['customer_id'], 'type': 'btree'}], grants={'select': ['analysts']}) }}
select customer_id, sum(total) as revenue from {{ source('shop', 'orders') }} group by 1
