"""The residual autoencoder of Yilmaz and Kirac: sixteen 3x3 layers at full resolution."""

from torch import Tensor, nn

from denoise_lib.models.layers import conv3


class ResidualAutoencoder(nn.Module):
    """With `skips`, encoder layers 7, 5, 3 and 1 are added to decoder layers 1, 3, 5 and 7.

    The paper's decoder uses transposed convolutions of stride 1, which are ordinary ones with the kernel flipped.
    The first layer sees `gain` * (image - `centre`).
    """

    def __init__(self, width: int = 64, skips: bool = True, centre: float = 0, gain: float = 1) -> None:
        super().__init__()
        self.skips, self.centre, self.gain = skips, centre, gain
        encoder = [conv3(3, width)] + [conv3(width, width) for _ in range(7)]
        decoder = [conv3(width, width) for _ in range(7)] + [conv3(width, 3)]
        for layer in encoder + decoder:
            nn.init.xavier_normal_(layer.weight)
        self.encoder, self.decoder = nn.ModuleList(encoder), nn.ModuleList(decoder)

    def forward(self, images: Tensor) -> Tensor:
        features, saved = self.gain * (images - self.centre), []
        for index, layer in enumerate(self.encoder):
            features = layer(features).relu_()
            if self.skips and index % 2 == 0:
                saved.append(features)
        *hidden, last = self.decoder
        for index, layer in enumerate(hidden):
            features = layer(features).relu_()
            if self.skips and index % 2 == 0:
                features = features + saved.pop()
        return last(features).to(images.dtype).sigmoid()
