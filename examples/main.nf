// Screen every matrices/NAME.tsv.gz on a service, into results/NAME/.
//   nextflow secrets set GPUSCREEN_API_KEY ...
//   nextflow run main.nf --server https://gpu.example.org
// These may follow, each on its own:
//   --sample_sheet samples.tsv --covariates age,sex   for every analysis
//   --cross mirna.tsv                                 adds results/NAME/cross/
//   --modules --gene_sets hallmark.gmt                adds results/NAME/modules/

params.matrices = 'matrices/*.tsv.gz'
params.server = 'http://localhost:8000'
params.alpha = 0.05
params.sample_sheet = ''
params.covariates = ''
params.cross = ''
params.modules = false
params.gene_sets = ''

process ANALYSE {
    tag "${folder}"
    secret 'GPUSCREEN_API_KEY'
    publishDir { "results/${folder}" }, mode: 'copy'
    // Status 3 is a failure of the service. Bad input, status 2, would only fail again.
    errorStrategy { task.exitStatus == 3 ? 'retry' : 'terminate' }
    maxRetries 2

    input:
    tuple val(folder), env('COMMAND'), path(a, stageAs: 'a/*'), path(b, stageAs: 'b/*')
    path sheet, stageAs: 'sheet/*'
    path sets, stageAs: 'sets/*'
    env 'SERVER'
    env 'ALPHA'
    env 'COVARIATES'

    output:
    tuple val(folder), path('*.tsv'), path('result.json')

    script:
    '''
    shopt -s nullglob
    flags=(--server "$SERVER" --out .)
    for file in sheet/*; do flags+=(--sample-sheet "$file"); done
    if [[ -n $COVARIATES ]]; then flags+=(--covariates "$COVARIATES"); fi
    if [[ $COMMAND == modules ]]; then
        for file in sets/*; do flags+=(--gene-sets "$file"); done
    else
        flags+=(--alpha "$ALPHA")
    fi
    gpuscreen "$COMMAND" a/* b/* "${flags[@]}"
    '''
}

// An empty list stages no file.
def fileOrNone(name) {
    return name ? file(name, checkIfExists: true) : []
}

workflow {
    analyses = channel
        .fromPath(params.matrices, checkIfExists: true)
        .flatMap { matrix ->
            def name = matrix.getBaseName(2)
            def wanted = [[name, 'auto', matrix, []]]
            if (params.cross) {
                wanted.add([name + '/cross', 'cross', matrix, fileOrNone(params.cross)])
            }
            if (params.modules) {
                wanted.add([name + '/modules', 'modules', matrix, []])
            }
            return wanted
        }
    ANALYSE(
        analyses,
        fileOrNone(params.sample_sheet),
        fileOrNone(params.gene_sets),
        params.server,
        params.alpha,
        params.covariates
    )
}
