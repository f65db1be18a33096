{{ config(materialized='materialized_view') }}
select * from {{ ref('revenue') }} order by revenue desc limit 1
