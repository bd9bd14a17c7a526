"""The one training pipeline, which the commands, `fit`, sweeps and the lab all use.

model = ModelSpec(overrides, base=loaded_model_or_none).build_model(train_samples)
model = Trainer(model, train_samples, test=test_samples).run(callbacks)
"""
