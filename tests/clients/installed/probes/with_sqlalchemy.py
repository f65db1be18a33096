"""Takes the driver's name too."""

import sys
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, insert

engine = sa.create_engine(
    sys.argv[1].replace("postgresql", f"postgresql+{sys.argv[2]}", 1), pool_pre_ping=True
)

inspector = sa.inspect(engine)
print([name for name in inspector.get_schema_names() if name != "tidewell"])
for listing in ("table_names", "view_names", "materialized_view_names", "sequence_names", "temp_table_names"):
    print(listing, sorted(getattr(inspector, f"get_{listing}")()))
print(
    inspector.get_enums(),
    inspector.has_table("sales"),
    inspector.has_table("none"),
    inspector.has_type("mood"),
)
for schema, name in [
    (None, "customers"),
    (None, "orders"),
    (None, "names"),
    (None, "sales"),
    ("Back office", "order"),
]:
    for part in (
        "columns",
        "pk_constraint",
        "foreign_keys",
        "indexes",
        "unique_constraints",
        "table_comment",
    ):
        print(name, part, getattr(inspector, f"get_{part}")(name, schema))
print(inspector.get_check_constraints("orders"), "GROUP BY" in inspector.get_view_definition("sales"))

reflected = sa.MetaData()
reflected.reflect(engine, views=True)
sales = reflected.tables["sales"]


class Base(orm.DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "authors"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column(sa.String(30), unique=True, comment="In full")
    books: orm.Mapped[list["Book"]] = orm.relationship(cascade="all, delete-orphan", order_by="Book.id")


class Book(Base):
    __tablename__ = "books"
    id: orm.Mapped[int] = orm.mapped_column(sa.Identity(), primary_key=True)
    author_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("authors.id"), index=True)
    price: orm.Mapped[Decimal] = orm.mapped_column(sa.Numeric(6, 2), server_default="5")
    cover = orm.mapped_column(sa.Enum("hard", "soft", name="cover"))
    tags = orm.mapped_column(ARRAY(sa.Text))
    facts = orm.mapped_column(JSONB)


Base.metadata.create_all(engine)
with orm.Session(engine) as session:
    print(session.execute(sa.select(sales).where(sales.c.orders > 0).order_by(sales.c.region)).all())
    books = [Book(cover="hard", tags=["a"], facts={"pages": 10}), Book(cover="soft", price=Decimal("7.25"))]
    session.add_all([Author(name="Le Guin", books=books), Author(name="Lem")])
    session.commit()
    upsert = insert(Author).values(name="Lem")
    session.execute(upsert.on_conflict_do_update(index_elements=["name"], set_={"name": "S. Lem"}))
    with session.begin_nested():
        session.scalars(
            sa.select(Book).where(Book.facts["pages"].as_integer() == 10).with_for_update()
        ).one().price += 1
    authors = session.scalars(
        sa.select(Author).options(orm.joinedload(Author.books)).order_by(Author.id).limit(5)
    )
    for author in authors.unique().all():
        print(author.id, author.name, [(book.id, book.price, book.cover, book.tags) for book in author.books])
        session.delete(author)
    session.commit()
    print(session.scalar(sa.select(sa.func.count()).select_from(Book)))
Base.metadata.drop_all(engine)
