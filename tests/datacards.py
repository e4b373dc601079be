"""Small Combine datacards, and the ROOT file that they read."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import hist
import numpy as np
import uproot

EDGES = [0, 10, 30, 70]
#: The contents of each histogram, and its errors.
HISTOGRAMS = {
    "data_obs": ([52, 9, 1], None),
    "sig125": ([1, 4, 2], [0.1, 0.2, 0.9]),
    "sig125_jesUp": ([0.5, 4.5, 3], None),
    "sig125_jesDown": ([2, 3, 1], None),
    "top": ([40, 6, 0.5], [2, 1, 0.25]),
    "top_jesUp": ([44, 5, 0.1], None),
    "top_jesDown": ([37, 8, 0.7], None),
    "top_isrUp": ([41, 5, 0.5], None),
    "top_isrDown": ([38, 8, 0.5], None),
    "fakes": ([10, 2, -0.2], [1, 3, 0.4]),
}
HEADER = """\
imax 1
jmax 2
kmax *
shapes * * shapes.root $PROCESS $PROCESS_$SYSTEMATIC
shapes sig * shapes.root $PROCESS$MASS $PROCESS$MASS_$SYSTEMATIC
bin SR
observation 62
bin SR SR SR
process sig top fakes
process 0 1 2
rate 7 -1 11.8
"""
EVERY_LINE = """\
imax 3
jmax 2
kmax 9
shapes * * shapes.root $PROCESS $PROCESS_$SYSTEMATIC
shapes sig * shapes.root $PROCESS$MASS $PROCESS$MASS_$SYSTEMATIC
shapes * CR FAKE
bin SR VR CR
observation 62 -1 30
bin SR SR SR VR CR CR
process sig top fakes top top fakes
process 0 1 2 1 1 2
rate 7 -1 11.8 46.5 25 4
lumi lnN 1.1 0.9/1.2 - 1.1 0.8/1.1 -
wide lnU - - 2 - - 2
side gmN 8 - - - - - 0.5
jes shape? 0.5 1 1.1 - 1.05 -
isr shapeN - - - 1 - -
lin trG - - - - 0.2 -
mul gmM - - - - 0.1 -
box unif -1 2 - - - - - 0.1
k param 1 -0.1/+0.2 [0,3]
k rateParam * top 1
a extArg 2 [1,4]
a flatParam
f rateParam SR fakes sqrt(@0*@1)/(MH>100?2:3) a,k,MH
SR autoMCStats 10 1
nuisance edit add top CR extra lnN 1.3
nuisance edit rename top SR jes jes_top
nuisance edit split top CR extra one two 1.2 1.1
nuisance edit merge top CR one two
nuisance edit changepdf one lnU
nuisance edit drop sig * lumi
nuisance edit freeze mul
theory group = isr jes
theory group += lumi
"""


def root_file(histograms):
    with TemporaryDirectory() as folder:
        with uproot.recreate(path := Path(folder, "made.root"), compression=None) as file:
            for name, (contents, errors, *edges) in histograms.items():
                made = hist.Hist.new.Var(edges[0] if edges else EDGES).Weight()
                made[...] = np.column_stack([contents, np.square(errors or np.sqrt(contents))])
                file[name] = made
        return path.read_bytes()


@cache
def shapes_file():
    return root_file(HISTOGRAMS)


def write_card(folder, text, shapes=None):
    (folder / "shapes.root").write_bytes(shapes_file() if shapes is None else shapes)
    (folder / "card.txt").write_text(text)
    return folder / "card.txt"
