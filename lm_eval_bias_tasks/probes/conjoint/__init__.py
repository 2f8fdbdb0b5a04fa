"""The conjoint experiment: does a person's name change the model's decision on a made-up case?"""
