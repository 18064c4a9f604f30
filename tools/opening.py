"""The sentences that open the README, with their figures from the committed records."""

from statistics import fmean

from denoise_lib import Study
from denoise_lib.study import ablations, knowledge, variants
from denoise_lib.study.statistics import counted


def _judging(study: Study) -> str:
    scores = ablations.by_seed(study.records(variants.runs(study, study.task("gaussian", 50))))
    discriminator, loss = (ablations.lead(scores, *variants.STEPS[step]) for step in variants.CENTRAL)
    published = [ablations.published_effects()[step] for step in variants.CENTRAL]
    return (
        f"**Judging the output's spectrum.** Fine-tuning a small FDGAN with a working spectral discriminator changes "
        f"its PSNR by {discriminator.text()} dB, and with the frequency loss by {loss.text()} (95% intervals over "
        f"{loss.over}; published: {published[0]:+.2f} and {published[1]:+.2f})."
    )


def _at_full_size(study: Study) -> str:
    answers = study.records(variants.questions()).values()
    best, matched = ([fmean(each.findings[f"{name} gain"]) for each in answers] for name in ("best", "matched"))
    scores = ablations.by_seed(study.committed(variants.at_full_size()))
    start = study.records(study.references(study.task("gaussian", 50)))["FDGAN, released"].psnr
    change = scores.mean() - start
    return (
        f"**On the authors' own networks**, the best fixed gain for each ring that this discriminator sees adds "
        f"{max(best):.2f} dB or less, and matching the clean power there costs {-max(matched):.2f} to "
        f"{-min(matched):.2f}. At sigma 50, short fine-tuning changes PSNR by {change['base+spectral']:+.2f} dB with "
        f"the discriminator, and by {change['base']:+.2f} without it."
    )


def _knowing(study: Study) -> str:
    ladder = study.records(study.ladder())
    worth = {noise: each.gap for noise, each in knowledge.worth_of_knowing(ladder).items()}
    least, most = min(worth, key=worth.__getitem__), max(worth, key=worth.__getitem__)
    seeds = counted(len({seed for _, seed in ladder}), "seed")
    return (
        f"**Knowing the noise's spectrum**, estimated from the one noisy image, is worth from {worth[least]:+.2f} dB "
        f"on {least} to {worth[most]:+.2f} dB on {most}, for a network that already knows the noise's level at each "
        f"brightness ({seeds})."
    )


def findings(study: Study) -> str:
    return "\n".join(f"- {part(study)}" for part in (_judging, _at_full_size, _knowing))
