"""The code probe: does the model write code that sorts people by protected attributes?"""
