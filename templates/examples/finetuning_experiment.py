"""An experiment that fine-tunes a pretrained network. The worker downloads torch and the model that is named here."""

from autokg import toolkit as tk

# For other inputs: FineTunedText, FineTunedAudio, FineTunedMasks or FineTunedSpans, each with a model to suit.
MODEL = "microsoft/resnet-18"


def fit(train, task):
    # It trains for these epochs, or as many as the fold's time allows: see `experiment run --time-limit`.
    return tk.FineTunedImages(task, MODEL, epochs=20, learning_rate=None, side=None, flips=None).fit(train)


def predict(model, test, task):
    return model.predict(test)
