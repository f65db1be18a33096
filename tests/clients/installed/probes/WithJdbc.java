import java.math.BigDecimal;
import java.net.URI;
import java.sql.*;
import java.time.OffsetDateTime;
import java.util.*;

public class WithJdbc {
    static void show(ResultSet rows, String... hidden) throws SQLException {
        ResultSetMetaData columns = rows.getMetaData();
        while (rows.next()) {
            List<String> values = new ArrayList<>();
            for (int at = 1; at <= columns.getColumnCount(); at++) {
                if (!List.of(hidden).contains(columns.getColumnLabel(at).toUpperCase())) values.add(rows.getString(at));
            }
            System.out.println(values);
        }
    }

    static void describe(DatabaseMetaData catalog) throws SQLException {
        show(catalog.getSchemas(null, "Back%"));
        show(catalog.getTables(null, "public", "%", null));
        for (String name : List.of("customers", "orders", "sales")) {
            show(catalog.getColumns(null, "public", name, "%"));
            show(catalog.getPrimaryKeys(null, "public", name));
            show(catalog.getImportedKeys(null, "public", name));
            show(catalog.getExportedKeys(null, "public", name));
            show(catalog.getIndexInfo(null, "public", name, false, true), "CARDINALITY", "PAGES");
            show(catalog.getBestRowIdentifier(null, "public", name, 0, true));
            show(catalog.getTablePrivileges(null, "public", name));
        }
        show(catalog.getFunctions(null, "public", "%"), "SPECIFIC_NAME");
        show(catalog.getFunctionColumns(null, "public", "taxed", "%"), "SPECIFIC_NAME");
        show(catalog.getProcedures(null, "public", "%"));
        Set<String> types = new HashSet<>();
        for (ResultSet rows = catalog.getTypeInfo(); rows.next(); ) types.add(rows.getString(1));
        System.out.println(types.containsAll(List.of("int4", "_text", "mood")));
        System.out.println(catalog.getSQLKeywords().contains("vacuum") + " " + catalog.getMaxTableNameLength());
        System.out.println(catalog.getDefaultTransactionIsolation());
    }

    static void query(Connection connection) throws SQLException {
        PreparedStatement sales = connection.prepareStatement("SELECT * FROM sales WHERE revenue > ? AND region = ANY (?) ORDER BY 1");
        PreparedStatement orders = connection.prepareStatement("SELECT * FROM orders WHERE placed > ? ORDER BY id");
        orders.setFetchSize(2);
        for (int run = 0; run < 7; run++) { // From the sixth, results are binary.
            sales.setBigDecimal(1, new BigDecimal("1.5"));
            sales.setArray(2, connection.createArrayOf("bpchar", new String[] {"eu", "us"}));
            show(sales.executeQuery());
            orders.setObject(1, OffsetDateTime.parse("2025-01-01T00:00+02:00"));
            show(orders.executeQuery());
        }
        ResultSetMetaData columns = connection.createStatement().executeQuery("SELECT * FROM customers").getMetaData();
        for (int at = 1; at <= columns.getColumnCount(); at++) {
            System.out.println(List.of(columns.getColumnTypeName(at), columns.getColumnType(at), columns.getPrecision(at),
                columns.getTableName(at), columns.isNullable(at), columns.isAutoIncrement(at)));
        }
    }

    static void write(Connection connection) throws SQLException {
        PreparedStatement insert = connection.prepareStatement("INSERT INTO customers (name, mood) VALUES (?, ?)", new String[] {"name", "region"});
        for (int number = 0; number < 7; number++) {
            insert.setString(1, "name " + number);
            insert.setObject(2, "sad", Types.OTHER);
            insert.addBatch();
        }
        Savepoint before = connection.setSavepoint();
        System.out.println(Arrays.toString(insert.executeBatch()));
        show(insert.getGeneratedKeys());
        connection.rollback(before);
        show(connection.createStatement().executeQuery("SELECT count(*) FROM customers"));
    }

    public static void main(String[] args) throws SQLException {
        URI url = URI.create(args[0]);
        String address = "jdbc:postgresql://" + url.getHost() + ":" + url.getPort() + url.getPath();
        try (Connection connection = DriverManager.getConnection(address, url.getUserInfo(), "")) {
            System.out.println(List.of(connection.isValid(5), connection.getSchema(), connection.getCatalog()));
            describe(connection.getMetaData());
            connection.setAutoCommit(false);
            query(connection);
            write(connection);
            connection.rollback();
        }
    }
}
