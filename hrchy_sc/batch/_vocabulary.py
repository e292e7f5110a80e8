"""The cell types, programs and regions that the files of a run share."""

from collections.abc import Sequence

from hrchy_sc._input.limits import check_types
from hrchy_sc._input.vocabulary import Vocabulary
from hrchy_sc._messages import InputError, listing, logger
from hrchy_sc._model.driver import Map
from hrchy_sc._model.expression.components import Components, Excerpt
from hrchy_sc._model.expression.programs import Moments, Programs

from ._jobs import Contents, Job


def shared_vocabulary(jobs: Sequence[Job], contents: Sequence[Contents], map_files: Map) -> Vocabulary:
    """Check that the files can share a fit. Return all their types, and the programs of the genes that all have."""
    _check_same_kind(jobs, contents)
    cell_types = list(dict.fromkeys(name for content in contents for name in content.types))
    check_types(len(cell_types))
    regions = list(dict.fromkeys(name for content in contents for name in content.regions))
    excerpts = [content.excerpt for content in contents if content.excerpt]
    if not excerpts:
        return Vocabulary(cell_types, regions=regions)

    components = Components.learn(_join_on_shared_genes(excerpts))
    moments = map_files("Projecting", Job.moments, [(job, components) for job in jobs])
    programs = Programs.learn(components, Moments.join(moments))
    return Vocabulary(cell_types, programs, regions)


def _check_same_kind(jobs: Sequence[Job], contents: Sequence[Contents]) -> None:
    """Refuse a mix of kinds, such as cells and spots."""
    file_of_kind = {content.kind: job.path.name for job, content in zip(jobs, contents, strict=True)}
    if len(file_of_kind) > 1:
        kind, other_kind = list(file_of_kind)[:2]
        examples = f"{file_of_kind[kind]}, {file_of_kind[other_kind]}"
        raise InputError(f"Some files have {kind} and others {other_kind} ({examples}). Fit them separately.")


def _join_on_shared_genes(excerpts: Sequence[Excerpt]) -> Excerpt:
    """Join the files' excerpts. Refuse files that share under half of the smallest gene panel."""
    joined = Excerpt.join(excerpts)
    n_shared = len(joined.genes)
    smallest_panel = min((excerpt.genes for excerpt in excerpts), key=len)
    if n_shared < len(smallest_panel) / 2:
        lacking = listing(smallest_panel.difference(joined.genes), 3)
        raise InputError(f"Only {n_shared:,} genes are in all files, unlike {lacking}. Genes are matched by name.")
    if any(len(excerpt.genes) > n_shared for excerpt in excerpts):
        logger.info(f"The fit uses the {n_shared:,} genes that all files have.")
    return joined
