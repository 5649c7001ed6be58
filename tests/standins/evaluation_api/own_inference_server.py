from kaggle_evaluation import core, own_gateway


class OwnInferenceServer(core.InferenceServer):
    def _get_gateway_for_test(self, data_paths=None):
        return own_gateway.OwnGateway(data_paths)
