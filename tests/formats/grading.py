"""The model that the stored directories call."""


class Grader:
    def __init__(self, options):
        pass

    def predict(self, bodies):
        return ["long" if len(body) > 4 else "short" for body in bodies]
