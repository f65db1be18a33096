{{ config(materialized='table') }}
select id, name, label from {{ source('shop', 'customers') }} join {{ ref('regions') }} using (region)
