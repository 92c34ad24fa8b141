from skimage.feature import hog
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.svm import SVC

from bob.pad.fvbsif import Block, BSIFCepstrum, FaceCropper, Method, make_pipeline


class HOG(TransformerMixin, BaseEstimator):
    def __init__(self, cell=16):
        self.cell = cell

    def fit(self, crops, y=None):
        return self

    def transform(self, crops):
        return [hog(crop, pixels_per_cell=(self.cell,) * 2, channel_axis=2) for crop in crops]


method = Method(
    FaceCropper(size=128),
    [Block("hog", HOG()), Block("texture", BSIFCepstrum(), view="wide", weight=0.5)],
    classifier=SVC(),
)
pipeline = make_pipeline(method)
