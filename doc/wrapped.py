from bob.pipelines import wrap
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bob.pad.fvbsif import DenseBSIF, FaceCropper, FisherEncoder, PerFrame

steps = [
    FaceCropper(size=96),
    DenseBSIF(filter_size=5, n_bits=8),
    FisherEncoder(n_components=16, max_descriptors=20_000),
    PerFrame(LogisticRegression(C=100)),
]
pipeline = make_pipeline(*(wrap(["sample"], step) for step in steps))
