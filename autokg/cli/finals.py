from autokg.base.workspace import Workspace
from autokg.cli import options
from autokg.views import finals


def command(as_json: options.AsJson = False) -> None:
    """Recommend the two submissions that are to count, the best and a hedge. You tick them on Kaggle.

    \b
    autokg finals
    """
    facts = finals.gather(Workspace.find())
    options.show_json(facts) if as_json else options.show(finals.render(facts))
