{{ config(materialized='materialized_view') }}
select label, count(*) as customers from {{ ref('directory') }} group by 1
