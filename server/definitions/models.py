"""CREATE MODEL and ALTER MODEL."""

from functools import partial

from msgspec.structs import replace

from ivm.catalog import Model
from ivm.errors import SqlError, SqlState
from ivm.sql.bound.definitions import PutModel
from ivm.sql.bound.tables import Place
from server.definitions.draft import Draft, Workshop
from server.definitions.names import refuse_duplicate, settled
from server.models.caller import started
from server.models.services import Service, model_service


def put_model(statement: PutModel, draft: Draft) -> str:
    model = statement.model
    place = settled(draft, Place(model.schema, model.name))
    old = draft.catalog.named.get(("model", *place))
    if old is not None and not statement.replace:
        refuse_duplicate(draft, SqlState.DUPLICATE_OBJECT, f'model "{model.name}"', statement.if_not_exists)
        return statement.tag
    model = replace(model, id=old.id if old else draft.new_id(), schema=place.schema)
    service = model_service(model, draft.database.connectors.site.secrets)
    service.task()
    if model == old:
        return statement.tag
    if isinstance(old, Model) and (users := draft.catalog.dependants.get(old.id)):
        if (model.inputs, model.outputs) != (old.inputs, old.outputs):
            raise SqlError(
                SqlState.DEPENDENT_OBJECTS_STILL_EXIST,
                f"cannot change the columns of {old.describe()} because other objects depend on it",
                detail="\n".join(f"{each.describe()} depends on {old.describe()}" for each in users),
            )
        draft.notice("predictions that are already stored stay as they are")
    draft.put(model)
    if service.options.text("provider").lower() != "openai" and not draft.database.connectors.paused:
        draft.jobs.append(partial(_load, service))
    return statement.tag


def _load(service: Service, shop: Workshop) -> None:
    """To see that it can be."""
    try:
        started(service.task(), partial(shop.pace.spend, 0)).close()
    except SqlError as error:
        shop.pace.spend(0)  # A cancel stays one.
        raise service.shown(error) from None
