-- Each line has the same answer from PostgreSQL, with schema.sql loaded.
SELECT relname, relkind, relpersistence, relnatts, relchecks, relhasindex, relhasrules, relhastriggers, relreplident, relam, relacl, relispopulated, pg_get_userbyid(relowner) FROM pg_class WHERE relnamespace IN ('public'::regnamespace, '"Back office"'::regnamespace)
SELECT attrelid::regclass, attname, atttypid::regtype, format_type(atttypid, atttypmod), attlen, attnum, attndims, attbyval, attalign, attstorage, attnotnull, atthasdef, attidentity, attgenerated, attcollation FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relnamespace = 'public'::regnamespace AND attnum > 0
SELECT adrelid::regclass, adnum, pg_get_expr(adbin, adrelid), pg_get_expr(adbin, adrelid, true) FROM pg_attrdef
SELECT indexrelid::regclass, indrelid::regclass, indnatts, indnkeyatts, indisunique, indisprimary, indkey, indkey[0], indkey::int2[], indoption, indcollation, pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid), pg_get_indexdef(indexrelid), pg_get_indexdef(indexrelid, 1, true), pg_get_indexdef(indexrelid, 0, true) FROM pg_index JOIN pg_class c ON c.oid = indrelid WHERE relnamespace::regnamespace::text IN ('public', '"Back office"')
SELECT indexrelid::regclass, opcname, opcdefault FROM pg_index JOIN pg_opclass o ON o.oid = ANY (indclass) WHERE indrelid IN ('orders'::regclass, 'customers'::regclass)
SELECT conname, contype, conrelid::regclass, conindid::regclass, confrelid::regclass, confupdtype, confdeltype, confmatchtype, connoinherit, confkey, conkey, pg_get_constraintdef(oid), pg_get_constraintdef(oid, true) FROM pg_constraint WHERE connamespace = 'public'::regnamespace AND conname <> 'customers_region_check'
SELECT seqrelid::regclass, seqtypid, seqstart, seqincrement, seqmax, seqmin, seqcache, seqcycle FROM pg_sequence
SELECT typname, typlen, typbyval, typtype, typcategory, typinput, typreceive, typelem::regtype, typrelid::regclass FROM pg_type WHERE typname IN ('mood', '_mood', 'sales')
SELECT enumtypid::regtype, enumsortorder, enumlabel FROM pg_enum
SELECT oid::regprocedure, oid::regproc, prokind, proisstrict, proretset, provolatile, pronargs, pronargdefaults, prorettype::regtype, proargtypes[0]::regtype, proargmodes, proargnames, prosrc, pg_get_function_identity_arguments(oid), pg_get_expr(proargdefaults, 0) FROM pg_proc WHERE pronamespace = 'public'::regnamespace
SELECT classoid::regclass, objoid::regclass, objsubid, description FROM pg_description JOIN pg_class c ON c.oid = objoid WHERE relnamespace = 'public'::regnamespace
SELECT obj_description('sales'::regclass), obj_description('customers'::regclass, 'pg_class'), obj_description('orders'::regclass, 'pg_class'), col_description('customers'::regclass, 2), col_description('customers'::regclass, 99), obj_description('public'::regnamespace, 'pg_namespace')
SELECT DISTINCT ev_class::regclass, refobjid::regclass FROM pg_depend JOIN pg_rewrite r ON r.oid = objid AND classid = 'pg_rewrite'::regclass WHERE ev_class IN ('sales'::regclass, 'names'::regclass)
SELECT objid::regclass, refobjid::regclass, refobjsubid, deptype FROM pg_depend JOIN pg_sequence ON seqrelid = objid WHERE refclassid = 'pg_class'::regclass
SELECT rolname, rolsuper, rolcanlogin, rolconnlimit, rolpassword, rolconfig FROM pg_roles WHERE rolname IN (current_user, 'ann', 'analysts')
SELECT usename, passwd FROM pg_user WHERE usename = 'ann'
SELECT usename, left(passwd, 14) FROM pg_shadow WHERE usename = 'ann'
SELECT roleid::regrole, member::regrole, admin_option FROM pg_auth_members WHERE member = 'ann'::regrole
SELECT groname, cardinality(grolist) FROM pg_group WHERE groname = 'analysts'
SELECT datname, pg_encoding_to_char(encoding), datcollate, datistemplate, datdba::regrole FROM pg_database WHERE datname = current_database()
SELECT * FROM pg_tables WHERE schemaname = 'public'
SELECT * FROM pg_indexes WHERE schemaname IN ('public', 'Back office')
SELECT * FROM pg_sequences
SELECT schemaname, viewname, viewowner FROM pg_views WHERE schemaname = 'public'
SELECT schemaname, matviewname, matviewowner, hasindexes, ispopulated FROM pg_matviews
SELECT name, setting, unit, vartype, context FROM pg_settings WHERE name IN ('statement_timeout', 'max_index_keys', 'standard_conforming_strings', 'search_path')
SELECT datname, usename, state, query, backend_type, xact_start = now() FROM pg_stat_activity WHERE pid = pg_backend_pid()
SELECT name, abbrev, utc_offset, is_dst FROM pg_timezone_names WHERE name IN ('UTC', 'Asia/Kolkata')
SELECT relid::regclass, schemaname, relname FROM pg_stat_user_tables
SELECT * FROM pg_get_keywords() WHERE word IN ('select', 'abort', 'between', 'left')
SELECT c.tableoid::regclass, n.tableoid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = 'orders'
SELECT last_value, is_called FROM customers_id_seq
SELECT last_value, is_called FROM tickets
-- Names and OIDs
SELECT 'pg_class'::regclass::oid, 1259::regclass, 'PG_CATALOG . "pg_type"'::regclass, 'information_schema.tables'::regclass, '"Back office".order'::regclass, 0::regclass, 999999::regclass, '1259'::regclass
SELECT to_regclass('orders'), to_regclass('nothing'), to_regclass('nowhere.orders'), to_regclass('orders_pkey'), to_regtype('mood[]'), to_regtype('hstore'), to_regnamespace('public'), to_regrole('nobody'), to_regproc('taxed'), to_regprocedure('taxed(numeric, decimal(3,1))')
SELECT 'int'::regtype, 'varchar(3)[]'::regtype, 'timestamp(3) with time zone'::regtype, 'DOUBLE  precision'::regtype, 'pg_catalog.int8'::regtype, '"char"'::regtype, 'char'::regtype, 'public.mood'::regtype, 'orders'::regtype, '_int4'::regtype, 'int ARRAY'::regtype
SELECT '{orders,names}'::regclass[], '{23,25}'::oid[]::regtype[], 'orders'::text::regclass, 'orders'::name::regclass::text, 'array_in'::regproc, 'postgres'::regrole, pg_typeof('sad'::mood), pg_typeof('orders'::regclass)
SELECT format_type(t, m) FROM (VALUES (1042, NULL), (1042, -1), (1042, 7), (1015, 9), (1700, 327686), (1184, 3), (1186, 458751), (0, 0), (999999, 1), (22, -1), (23, 4)) v (t, m)
SELECT '1 2 3'::int2vector, ('4 5'::oidvector)[1], array_lower('1 2'::int2vector, 1), 2 = ANY ('1 2'::int2vector), (information_schema._pg_expandarray('7 8'::int2vector)).*
SELECT 'nothing'::regclass
SELECT 'nowhere.orders'::regclass
SELECT 'a b'::regclass
SELECT ''::regclass
SELECT 'nothing'::regrole
SELECT 'nothing'::regnamespace
SELECT 'abs'::regproc
SELECT 'taxed(int)'::regprocedure
SELECT 'x'::pg_node_tree
SELECT * FROM pg_nothing
SELECT * FROM pg_catalog.orders
SELECT pg_table_is_visible('orders'::regclass), pg_table_is_visible('"Back office".order'::regclass), pg_table_is_visible(999999), pg_table_is_visible('information_schema.tables'::regclass), pg_type_is_visible(23), pg_function_is_visible('taxed'::regproc)
SELECT pg_get_viewdef(0), pg_get_viewdef('orders'::regclass), pg_get_indexdef('orders'::regclass), pg_get_constraintdef(0), pg_get_userbyid(999999), pg_relation_size('names'), pg_relation_size(999999), pg_relation_size('orders') > 0, pg_total_relation_size('orders') > pg_table_size('orders')
-- Privileges
SELECT r, t, p, has_table_privilege(r, t, p) FROM unnest('{ann,analysts,postgres,public}'::name[]) r, unnest('{sales,customers,orders,pg_class,pg_authid}'::text[]) t, unnest('{select,"insert, UPDATE","SELECT WITH GRANT OPTION"}'::text[]) p
SELECT has_schema_privilege('ann', 'public', 'usage'), has_schema_privilege('ann', 'Back office', 'usage'), has_schema_privilege('ann', 'pg_catalog', 'usage'), has_database_privilege('ann', current_database(), 'connect'), has_database_privilege('ann', current_database(), 'create'), has_function_privilege('ann', 'taxed(numeric,numeric)', 'execute'), has_type_privilege('ann', 'mood', 'usage'), has_sequence_privilege('ann', 'tickets', 'usage')
SELECT has_column_privilege('ann', 'customers', 'name', 'update'), has_column_privilege('orders', 99::int2, 'select'), has_any_column_privilege(current_user, 'orders', 'select'), has_table_privilege(999999::oid, 'select'), pg_has_role('ann', 'analysts', 'member'), pg_has_role('analysts', 'ann', 'usage'), pg_has_role('ann', 'analysts', 'member with admin option')
SELECT grantor::regrole, grantee::regrole, privilege_type, is_grantable FROM pg_class, aclexplode(relacl) WHERE relname = 'customers'
SELECT acldefault('r', 10), acldefault('f', 10)
SELECT has_table_privilege('orders', 'execute')
SELECT has_table_privilege('nobody', 'orders', 'select')
SELECT has_column_privilege('orders', 'nothing', 'select')
-- information_schema
SELECT * FROM information_schema.schemata WHERE schema_name = 'Back office'
SELECT * FROM information_schema.tables WHERE table_schema = 'public' AND table_type <> 'VIEW'
SELECT * FROM information_schema.columns WHERE table_name IN ('customers', 'orders', 'order')
SELECT table_name, check_option FROM information_schema.views WHERE table_schema = 'public'
SELECT table_name, regexp_replace(constraint_name, '^\d+_\d+', ''), constraint_type, is_deferrable, enforced, nulls_distinct FROM information_schema.table_constraints WHERE table_schema = 'public'
SELECT check_clause FROM information_schema.check_constraints WHERE constraint_schema = 'public' AND constraint_name <> 'customers_region_check'
SELECT * FROM information_schema.key_column_usage WHERE table_schema IN ('public', 'Back office')
SELECT * FROM information_schema.constraint_column_usage WHERE table_schema = 'public'
SELECT * FROM information_schema.referential_constraints
SELECT * FROM information_schema.view_table_usage WHERE view_schema = 'public'
SELECT * FROM information_schema.table_privileges WHERE table_name IN ('customers', 'names')
SELECT * FROM information_schema.role_table_grants WHERE table_name = 'customers'
SELECT 'a'::information_schema.sql_identifier, 1::information_schema.cardinal_number, pg_postmaster_start_time() < now()
SELECT * FROM information_schema.sequences
SELECT * FROM information_schema.character_sets LIMIT 0
SELECT routine_name, routine_type, data_type, type_udt_name, routine_body, routine_definition, is_deterministic FROM information_schema.routines WHERE routine_schema = 'public'
SELECT routine_name, ordinal_position, parameter_mode, parameter_name, p.data_type FROM information_schema.routines JOIN information_schema.parameters p USING (specific_name) WHERE routine_schema = 'public'
